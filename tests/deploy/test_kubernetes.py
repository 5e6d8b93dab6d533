import json
import os
import shutil
import sys
import urllib.error
from pathlib import Path

import pytest
import s3fs
from api_server import ApiServer
from distributed import Client, Security
from faults.problem import assert_correct, write_problem
from faults.programs import Programs, free_port, listens, until
from local_pods import LocalPods
from prerequisites import require

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"
OPERATOR = os.environ.get("DASK_OPERATOR")  # a folder that holds dask-kubernetes and what it needs


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    require("etcd", "kube-apiserver", "kubectl", "openssl", DASK_OPERATOR=OPERATOR)
    crds = Path(OPERATOR, "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds")
    with Programs(tmp_path_factory.mktemp("api")) as programs:
        api = ApiServer(programs)
        programs.start(MANIFESTS / "prepare.sh", env=api.env).succeed()
        api.kubectl("create", "serviceaccount", "default")  # A whole cluster makes it by itself.
        api.kubectl("create", "-f", crds)
        api.kubectl("wait", "--for=condition=Established", "-f", crds)
        yield api


@pytest.fixture
def programs(tmp_path):
    with Programs(tmp_path) as programs:
        yield programs


@pytest.fixture(scope="module")
def volume(api):
    return api.admit("-k", MANIFESTS / "volume")


@pytest.fixture(scope="module")
def keys(api):
    return json.loads(api.kubectl("get", "secret", "hidegl-tls", "--output=json"))


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def templates(objects):
    found = [each["spec"]["template"] for each in of_kind(objects, "Deployment", "Job")]
    return {template["metadata"]["labels"]["app.kubernetes.io/component"]: template for template in found}


def admit_pod(api, spec):
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
    return api.admit(manifest=manifest)[0]["spec"]


def start_cluster(pods):
    scheduler = pods.start("Deployment", "hidegl-scheduler")
    replicas = pods.objects["Deployment", "hidegl-worker"]["spec"]["replicas"]
    return scheduler, [pods.start("Deployment", "hidegl-worker") for _ in range(replicas)]


@pytest.mark.parametrize(
    ("change", "complaint"), [({"hostNetwork": True}, "PodSecurity"), ({"volume": []}, "unknown field")]
)
def test_the_server_refuses_a_faulty_pod(api, volume, change, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        admit_pod(api, templates(volume)["worker"]["spec"] | change)


def test_only_our_pods_are_let_in_and_only_on_tls_ports(volume):
    (service,), (policy,) = of_kind(volume, "Service"), of_kind(volume, "NetworkPolicy")
    (rule,) = policy["spec"]["ingress"]
    assert service["spec"]["type"] == "ClusterIP"
    assert rule["from"] == [{"podSelector": policy["spec"]["podSelector"]}]
    tls_ports = set()
    for template in templates(volume).values():
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
        ports = template["spec"]["containers"][0].get("ports", [])
        tls_ports |= {port["containerPort"] for port in ports if port["name"] != "health"}
    assert {port["port"] for port in rule["ports"]} == tls_ports


def test_the_pods_that_the_operator_builds_label_a_volume(api, keys, programs):
    def listed(kinds):
        return json.loads(api.kubectl("get", kinds, "--output=json"))["items"]

    assert {each["kind"] for each in api.admit("-k", MANIFESTS / "operator")} == {
        "ConfigMap",
        "DaskJob",
        "NetworkPolicy",
    }
    command = [
        "-m",
        "kopf",
        "run",
        "--standalone",
        "--namespace=hidegl",
        "-m",
        "dask_kubernetes.operator.controller",
    ]
    operator = programs.start(sys.executable, *command, env=api.env | {"PYTHONPATH": OPERATOR})
    api.kubectl("apply", "-k", MANIFESTS / "operator")
    try:
        operator.wait_until(lambda: len(listed("deployments,pods,services")) == 5)
        objects = listed("deployments,pods,services,configmaps,networkpolicies")
    finally:
        operator.kill()
        api.kubectl(
            "delete", "daskjobs,deployments,pods,services,configmaps,networkpolicies", "--all", "--wait=false"
        )

    (runner,), (policy,) = of_kind(objects, "Pod"), of_kind(objects, "NetworkPolicy")
    for template in (runner, *(each["spec"]["template"] for each in of_kind(objects, "Deployment"))):
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    data = write_problem(programs.folder / "data")
    pods = LocalPods(programs, [*objects, keys], claims={"hidegl-data": data})
    names = {each["metadata"]["name"] for each in of_kind(objects, "Deployment")}
    for name in ("hidegl-scheduler", *names - {"hidegl-scheduler"}):
        pods.start("Deployment", name)
    pods.start("Pod", runner["metadata"]["name"]).program.succeed()
    assert_correct(data / "result.zarr")


def test_the_pods_label_a_volume_over_tls(api, volume, keys, programs):
    (claim,) = api.admit("-f", MANIFESTS / "volume" / "claim.yaml")
    data = write_problem(programs.folder / "data")
    pods = LocalPods(programs, [*volume, keys], claims={claim["metadata"]["name"]: data})
    scheduler, workers = start_cluster(pods)
    pods.start("Job", "hidegl-label").program.succeed()
    assert_correct(data / "result.zarr")

    for pod in (scheduler, *workers):
        pod.pass_probes()
    with pytest.raises(urllib.error.HTTPError, match="404"):
        scheduler.get("health", "/json/identity.json")
    address = scheduler.env["DASK_SCHEDULER_ADDRESS"]
    key, cert = (scheduler.env[f"DASK_DISTRIBUTED__COMM__TLS__CLIENT__{name}"] for name in ("KEY", "CERT"))
    with Client(
        address, security=Security(tls_ca_file=cert, tls_client_cert=cert, tls_client_key=key)
    ) as client:
        until(lambda: len(client.nthreads()) == len(workers))
        limits = {
            (each["nthreads"], each["memory_limit"]) for each in client.scheduler_info()["workers"].values()
        }
    assert limits == {(4, 8 * 2**30)}
    stranger = Security.temporary()
    stranger.tls_ca_file = cert  # It trusts the scheduler, so a refusal is the scheduler's.
    with pytest.raises(OSError):
        Client(address, security=stranger, timeout=1)


def test_the_pods_label_a_bucket(api, keys, programs):
    port = free_port()
    programs.start("moto_server", "-H", "127.0.0.1", "-p", port).wait_until(lambda: listens(port))
    bucket = {"key": "test", "secret": "test", "endpoint_url": f"http://127.0.0.1:{port}"}
    store = s3fs.S3FileSystem(**bucket)
    store.mkdir("data")
    store.put(f"{write_problem(programs.folder / 'data')}/", "data", recursive=True)
    variables = {
        "AWS_ACCESS_KEY_ID": bucket["key"],
        "AWS_SECRET_ACCESS_KEY": bucket["secret"],
        "AWS_ENDPOINT_URL": bucket["endpoint_url"],
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hidegl-credentials"}}
    edited = shutil.copytree(MANIFESTS, programs.folder / "manifests") / "s3" / "kustomization.yaml"
    edited.write_text(edited.read_text().replace("YOUR_BUCKET", "data"))
    objects = [*api.admit("-k", edited.parent), *api.admit(manifest=secret | {"stringData": variables}), keys]

    pods = LocalPods(programs, objects, claims={})
    start_cluster(pods)
    pods.start("Job", "hidegl-label").program.succeed()
    assert_correct("s3://data/result.zarr", storage_options=bucket)
