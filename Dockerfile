# Any Debian or Ubuntu image with Python 3.11 or newer, and its venv module, will do.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/skein \
 && /opt/skein/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM ${BASE}
# Skein's venv stays off PATH, so that a command's `python` and `pip` are the image's own.
# /data and the home folder are open to all, since `--user` may name anybody.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bash ca-certificates git ripgrep tini \
 && rm -rf /var/lib/apt/lists/* \
 && git config --system safe.directory '*' \
 && ln -s /opt/skein/bin/skein /usr/local/bin/skein \
 && install -d -m 1777 /data /home/skein
COPY --from=build /opt/skein /opt/skein
COPY .docker/entry /usr/local/bin/skein-entry
ENV HOME=/home/skein LANG=C.UTF-8 SKEIN_DATA_DIR=/data
VOLUME /data
WORKDIR /workspace
ENTRYPOINT ["tini", "-s", "--", "sh", "/usr/local/bin/skein-entry"]
CMD []
