# A private control repo over SSH.
# Needs: any control repo. Set `classes` to yours, unless it is a fork of LinuxAid.
#
#   kubectl -n linuxaid create secret generic control-repo --from-file=ssh-privatekey=deploy_key
#
# Over HTTPS, use an https:// URL, leave out knownHosts, and give the Secret a token instead:
#
#   kubectl -n linuxaid create secret generic control-repo --from-file=token=token.txt
certname: prod.example

controlRepo:
  url: git@git.example.com:ops/puppet.git
  # Each push to a branch starts a rollout.
  ref: main
  secretName: control-repo
  # Replace this with the output of `ssh-keyscan git.example.com`, after checking its fingerprints.
  knownHosts: |
    git.example.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINQFgVDkJfyzZqx7Ia/BEdhoJiexE6Z7gFK3MdWrHbqY

hiera:
  classes: [role::kubernetes_node]
