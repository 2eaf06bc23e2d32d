# An account on every node that accepts exactly the listed keys.
# Needs: LinuxAid v1.8.5 or later.
certname: prod.example

hiera:
  common::system::users:
    alice:
      realname: Alice Example
      ssh_authorized_keys:
        # Replace this with the whole line of your .pub file, comment included.
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKmOjqZwpiGXY6L0qkzgoQJ91R8do/M3KgmbOtjSwEoj alice@example.com

  # Unless this is false, LinuxAid removes every key of root that the data does not list, also your provider's.
  common::system::purge_root_ssh_keys: false
