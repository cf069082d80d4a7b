# One image for the command, the scheduler and the workers. Build it in the root of the clone:
#   docker build -f cluster/kubernetes/Dockerfile -t osls-dask:cpu .
#   docker build -f cluster/kubernetes/Dockerfile -t osls-dask:gpu --build-arg EXTRAS='[cuda12]' .
# CuPy's wheels bring the CUDA libraries and the node brings the driver, so both start from the same base.
FROM python:3.11-slim-bookworm

ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY osls_dask /src/osls_dask
RUN pip install --no-cache-dir "/src${EXTRAS}" && rm -r /src && useradd --create-home --uid 1000 osls

# The kernels are compiled on first use, for the node's processor, and this user cannot write beside the package.
ENV NUMBA_CACHE_DIR=/tmp/numba CUPY_CACHE_DIR=/tmp/cupy NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/osls
CMD ["osls", "--help"]
