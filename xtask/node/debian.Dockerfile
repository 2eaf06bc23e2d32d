# A kind node on a root filesystem that was made from Debian's packages.
ARG BASE
FROM $BASE
COPY root/ /
RUN mask-units && systemctl enable kubelet containerd && systemctl disable puppet cron && : >/etc/machine-id
ENV container=docker PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# An internal network publishes no ports; kind reads this label before it looks for one.
LABEL desktop.docker.io/ports/6443/tcp=unset.invalid:6443
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["isolate-node", "boot-node"]
