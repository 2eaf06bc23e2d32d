# A cluster with no way to the internet: images, code and packages come from mirrors.
# Needs: a mirror of LinuxAid with the tag v1.8.8, or any other control repo.
#
# Add the mirrors' CA, if it is private, with `--set-file caBundle=ca.pem`.
certname: prod.example

# Pushed by `cargo xtask image --registry registry.example.com/linuxaid-agents --push`.
operator:
  image:
    repository: registry.example.com/linuxaid-agents/operator
agentImage:
  repository: registry.example.com/linuxaid-agents/agent
imagePullSecrets:
  - name: registry

controlRepo:
  url: https://git.example.com/mirrors/linuxaid.git
  ref: v1.8.8

# Only for nodes that have no agent. If your node image has one, set `install: false` instead.
openvox:
  # A mirror of https://apt.voxpupuli.org.
  repository: https://packages.example.com/openvox
  signingKey: https://packages.example.com/openvox/openvox-keyring.gpg
