# An engine's image with patches that upstream has not merged. Build it with `make engine-image`; see docs/how-to/images.md.
ARG BASE
FROM ${BASE}
ARG PACKAGE=vllm
RUN command -v patch || { \
      apt-get update && apt-get install --yes --no-install-recommends patch && rm -rf /var/lib/apt/lists/*; }
# They stay in the image, to show what it differs by.
COPY . /opt/patches/
RUN python3 /opt/patches/apply_patches.py "${PACKAGE}" /opt/patches/patches
