# From the repository's root: docker build -f deploy/Dockerfile -t prompt-gateway .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip install --no-cache-dir "/source[redis,otel]"

FROM python:3.13-slim
# tini reaps what stdio servers leave behind, which the gateway as process 1 would not.
# git and ssh fetch the libraries that are git repositories.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/gateway gateway
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/gateway
EXPOSE 8808
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8808/healthz')"]
ENTRYPOINT ["tini", "--", "prompt-gateway"]
CMD ["serve", "--config", "/etc/prompt-gateway/gateway.yaml", "--host", "0.0.0.0", "--port", "8808"]
