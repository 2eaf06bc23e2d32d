# Built by `cargo xtask image`, which lays out the context. For each image, bin/ holds its programs,
# and runtime/ the shared libraries that they load and Mozilla's CA certificates.

FROM scratch AS operator
ENV PATH=/usr/local/bin SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/linuxaid-operator"]
COPY operator/runtime/ /
COPY operator/bin/ /usr/local/bin/

FROM scratch AS agent
ENV PATH=/usr/local/bin SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
ENTRYPOINT ["/usr/local/bin/linuxaid-node"]
COPY agent/runtime/ /
COPY agent/bin/ /usr/local/bin/
