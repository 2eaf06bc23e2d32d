# Staging is enforced at once, storage nodes after approval and at night, and all other nodes only report.
# Needs: LinuxAid v1.8.5 or later.
certname: prod.example

hiera:
  common::system::users:
    alice:
      ssh_authorized_keys:
        # Replace both keys in this file with your own.
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKmOjqZwpiGXY6L0qkzgoQJ91R8do/M3KgmbOtjSwEoj alice@example.com

pools:
  - name: staging
    nodeSelector: environment=staging
    enforce: true
    interval: 30m
    hiera:
      # Merged with the top's: these nodes get alice and bob.
      common::system::users:
        bob:
          ssh_authorized_keys:
            - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINQFgVDkJfyzZqx7Ia/BEdhoJiexE6Z7gFK3MdWrHbqY bob@example.com

  - name: storage
    nodeSelector:
      node-role.kubernetes.io/storage: ""
    enforce: true
    rollout:
      approval: manual
      maxConcurrent: 1
      soak: 10m
      windows:
        - days: [Sat, Sun]
          start: "22:00"
          end: "04:00"
          timeZone: Europe/Copenhagen

nodes:
  worker-7:
    hiera:
      common::system::files:
        /etc/motd:
          content: "This node has a spare disk in bay 3.\n"
          mode: "0644"
