# Leaves the control plane alone: its nodes get no Job and no report.
# Needs: any control repo.
certname: prod.example

# Keep the quotes. Without them YAML takes this for a tag, and the empty selector that is left matches every node.
nodeSelector: "!node-role.kubernetes.io/control-plane"
