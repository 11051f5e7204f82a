# Build from the repository's root: docker build -f infra/Dockerfile .
FROM python:3.12-slim AS build
# "server" for every role but the guard, "all" with it.
ARG EXTRA=server
WORKDIR /source
COPY . .
RUN python -m venv /opt/turnprint \
    && /opt/turnprint/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRA}]"

FROM python:3.12-slim
COPY --from=build /opt/turnprint /opt/turnprint
RUN useradd --uid 10001 --create-home turnprint && install -d -m 700 -o turnprint /data
USER 10001
WORKDIR /data
ENV PATH=/opt/turnprint/bin:$PATH TURNPRINT_HOME=/data HF_HOME=/data/models PYTHONUNBUFFERED=1
ENTRYPOINT ["turnprint"]
CMD ["--help"]
