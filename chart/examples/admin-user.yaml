# An account on every node that accepts exactly the listed keys. role::kubeaid leaves those of root alone.
# Needs: LinuxAid v1.8.5 or later.
certname: prod.example

hiera:
  common::system::users:
    alice:
      realname: Alice Example
      ssh_authorized_keys:
        # Replace this with the whole line of your .pub file, comment included.
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKmOjqZwpiGXY6L0qkzgoQJ91R8do/M3KgmbOtjSwEoj alice@example.com

# Deleting alice above locks her account. What is listed here stays as it is when it leaves the data.
keep:
  - User[emergency]
