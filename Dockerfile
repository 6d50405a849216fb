# docker build --target cpu|gpu|core --tag cautious-monitor .
# core takes ready-made embeddings only, and so leaves out torch.

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN useradd --uid 10001 --create-home monitor \
    && install -d -o monitor -g monitor /state /home/monitor/.cache
# Listening beyond loopback, serve refuses to start without CAUTIOUS_MONITOR_TOKEN.
ENV CAUTIOUS_MONITOR_HOST=0.0.0.0 CAUTIOUS_MONITOR_STATE=/state PYTHONUNBUFFERED=1
WORKDIR /home/monitor
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["cautious-monitor"]
CMD ["--help"]

FROM base AS core
RUN --mount=target=/source pip install '/source[kafka]'
USER 10001

# PyPI's torch brings its own CUDA libraries, so the host needs only NVIDIA's driver and toolkit.
FROM base AS gpu
RUN pip install torch torchvision
RUN --mount=target=/source pip install '/source[all]'
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

# Last, and so the default.
FROM base AS cpu
RUN pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
RUN --mount=target=/source pip install '/source[all]'
USER 10001
