# One image for the scheduler, the workers and the job. From the top of the repository:
#   docker build -f deploy/Dockerfile -t hidegl-dask:0.3.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python -m venv /opt/hidegl
COPY . /source
RUN /opt/hidegl/bin/pip install --no-cache-dir "/source[s3,plot,geo,cells]"

FROM ${BASE}
# The wheels of rasterio leave this library to the system.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/hidegl /opt/hidegl
RUN useradd --uid 10001 --home-dir /scratch --create-home hidegl
ENV PATH=/opt/hidegl/bin:$PATH
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 10001
WORKDIR /scratch
CMD ["hidegl", "--help"]
