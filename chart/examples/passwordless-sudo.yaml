# An administrator who may use sudo without a password.
# Needs: a LinuxAid release after v1.8.8. On v1.8.5 it does not compile.
certname: prod.example

controlRepo:
  # The newest release. Pin it once it works.
  ref: ""

hiera:
  # LinuxAid then manages sudo's whole configuration. Read `kubectl linuxaid plan` before you enforce.
  common::user_management::authentication::manage: true
  common::user_management::authentication::manage_sudo: true
  common::system::users:
    alice:
      sudoroot: nopasswd
      ssh_authorized_keys:
        # Replace this with your own key.
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKmOjqZwpiGXY6L0qkzgoQJ91R8do/M3KgmbOtjSwEoj alice@example.com
