# docker build --target cpu|gpu|core --tag cautious-monitor .
# core takes ready-made embeddings only, and so leaves out torch.

ARG TORCH="torch==2.14.1 torchvision==0.29.1"

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN useradd --uid 10001 --create-home monitor \
    && install -d -o monitor -g monitor /state /home/monitor/.cache
# Listening beyond loopback, serve refuses to start without CAUTIOUS_MONITOR_TOKEN.
ENV CAUTIOUS_MONITOR_HOST=0.0.0.0 CAUTIOUS_MONITOR_STATE=/state PYTHONUNBUFFERED=1
# As serve sets it for its own Ray. A cluster's workers would otherwise hold on to more memory.
ENV MALLOC_ARENA_MAX=2
WORKDIR /home/monitor
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz?models=any')"]
ENTRYPOINT ["cautious-monitor"]
CMD ["--help"]

FROM base AS core
RUN --mount=target=/source pip install '/source[kafka]'
USER 10001

# torch brings its own CUDA libraries, so the host needs only NVIDIA's driver and toolkit.
# cu126 runs on driver 525 and on GPUs up to Hopper. Blackwell needs --build-arg CUDA=cu130, which,
# like PyPI's torch, needs driver 580 and leaves out the V100.
FROM base AS gpu
ARG TORCH
ARG CUDA=cu126
RUN pip install $TORCH --index-url https://download.pytorch.org/whl/$CUDA
RUN --mount=target=/source pip install '/source[all]'
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
USER 10001

# Last, and so the default.
FROM base AS cpu
ARG TORCH
RUN pip install $TORCH --index-url https://download.pytorch.org/whl/cpu
RUN --mount=target=/source pip install '/source[all]'
USER 10001
