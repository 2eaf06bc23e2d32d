# kind's own node image, with OpenVox and the packages that the scenarios need.
ARG BASE
FROM $BASE
COPY root/ /
ARG PACKAGES
RUN . /etc/os-release \
    && curl -fsSL -o /usr/share/keyrings/openvox.gpg https://apt.voxpupuli.org/openvox-keyring.gpg \
    && echo "deb [signed-by=/usr/share/keyrings/openvox.gpg] https://apt.voxpupuli.org debian$VERSION_ID openvox8" \
        >/etc/apt/sources.list.d/openvox.list \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openvox-agent $PACKAGES \
    && rm /etc/apt/sources.list.d/openvox.list \
    && mask-units
# An internal network publishes no ports; kind reads this label before it looks for one.
LABEL desktop.docker.io/ports/6443/tcp=unset.invalid:6443
ENTRYPOINT ["isolate-node", "/usr/local/bin/entrypoint", "/sbin/init"]
