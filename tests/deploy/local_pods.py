"""What a node would do with a pod, done with local processes.

A pod's command and environment are used as they are, except that each pod gets a loopback address, a
mount path becomes a folder, and the name of the scheduler's Service becomes the address of its pod.
"""

import base64
import random
import re
import urllib.request
from dataclasses import dataclass

from dask.utils import parse_bytes
from faults.programs import Program, listens


@dataclass
class Pod:
    program: Program
    address: str
    container: dict
    env: dict

    def port(self, name):
        return next(port["containerPort"] for port in self.container["ports"] if port["name"] == name)

    def get(self, port, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://{self.address}:{self.port(port)}{path}", timeout=60)

    def pass_probes(self):
        for name in ("readinessProbe", "livenessProbe"):
            probe = self.container[name]["httpGet"]
            self.program.wait_until(lambda probe=probe: listens(self.port(probe["port"]), self.address))
            assert self.get(probe["port"], probe["path"]).status == 200


class LocalPods:
    def __init__(self, programs, objects, claims):
        self.programs = programs
        self.objects = {(each["kind"], each["metadata"]["name"]): each for each in objects}
        self.claims = claims
        self.subnet = f"127.{random.randint(1, 254)}.{random.randint(1, 254)}"
        self.hosts = {}

    def start(self, kind, name):
        workload = self.objects[kind, name]
        template = workload if kind == "Pod" else workload["spec"]["template"]
        (container,) = template["spec"]["containers"]
        address = f"{self.subnet}.{len(self.programs.started) + 1}"
        self._join_services(template["metadata"]["labels"], address)
        mounts = self._mounts(template["spec"]["volumes"], container["volumeMounts"], address)
        env = {name: self._local(value, mounts) for name, value in self._env(container, address).items()}
        command = [
            re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], self._local(word, mounts))
            for word in container["command"] + container["args"]
        ]
        return Pod(self.programs.start(*command, env=env, cwd=mounts["/scratch"]), address, container, env)

    def _join_services(self, labels, address):
        for (kind, name), service in self.objects.items():
            if kind == "Service" and service["spec"]["selector"].items() <= labels.items():
                self.hosts[name] = address

    def _local(self, text, mounts):
        text = re.sub(r"(?<![^=])/\w+", lambda match: str(mounts[match[0]]), text)
        return re.sub(r"(?<=tls://)[\w-]+", lambda match: self.hosts[match[0]], text)

    def _mounts(self, volumes, mounts, address):
        folders = {volume["name"]: self._folder(volume, address) for volume in volumes}
        return {mount["mountPath"]: folders[mount["name"]] for mount in mounts}

    def _folder(self, volume, address):
        if "persistentVolumeClaim" in volume:
            return self.claims[volume["persistentVolumeClaim"]["claimName"]]
        folder = self.programs.folder / address / volume["name"]
        folder.mkdir(parents=True)
        if "secret" in volume:
            for name, text in self._secret(volume["secret"]["secretName"]).items():
                (folder / name).write_text(text)
        return folder

    def _secret(self, name):
        data = self.objects["Secret", name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _env(self, container, address):
        env = {}
        for source in container["envFrom"]:
            if "configMapRef" in source:
                env |= self.objects["ConfigMap", source["configMapRef"]["name"]]["data"]
            elif ("Secret", source["secretRef"]["name"]) in self.objects or not source["secretRef"][
                "optional"
            ]:
                env |= self._secret(source["secretRef"]["name"])
        limits = container["resources"]["limits"]
        fields = {f"limits.{name}": str(parse_bytes(value)) for name, value in limits.items()}
        fields["status.podIP"] = address
        for variable in container["env"]:
            if "value" in variable:
                env[variable["name"]] = variable["value"]
                continue
            (reference,) = variable["valueFrom"].values()
            env[variable["name"]] = fields[reference.get("fieldPath") or reference["resource"]]
        return env
