# The operator and its Jobs. Build it with `make images`; see docs/how-to/images.md.
# Any base with Python 3.11 or later, its venv module and CA certificates will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY operator /source/operator
# Secrets, so that a mirror's password stays out of every layer. pip writes the bytecode that a read-only root cannot.
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca.crt \
    if [ -s /run/secrets/ca.crt ]; then export PIP_CERT=/run/secrets/ca.crt; fi \
    && python3 -m venv /opt/dflash \
    && /opt/dflash/bin/pip install --quiet --no-cache-dir --disable-pip-version-check \
        --constraint /source/constraints.txt /source \
    && /opt/dflash/bin/pip uninstall --quiet --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title=dflash-operator org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/dflash /opt/dflash
ENV PATH=/opt/dflash/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp USER=dflash PYTHONUNBUFFERED=1
# A number, since the kubelet cannot hold a name to runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["dflashctl"]
CMD ["--help"]
