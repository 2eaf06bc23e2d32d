# Kernel modules, sysctls and no swap, with different data for controllers and workers.
# Needs: LinuxAid v1.8.5 or later.
#
# role::kubeaid only writes the files. systemd applies them at the next boot, or at once with
# `systemctl restart systemd-modules-load systemd-sysctl`.
certname: prod.example

hiera:
  common::system::disabled_services: [swap.target]
  common::system::files:
    /etc/modules-load.d/kubernetes.conf:
      mode: "0644"
      content: |
        overlay
        br_netfilter
    /etc/sysctl.d/90-kubernetes.conf:
      mode: "0644"
      content: |
        net.bridge.bridge-nf-call-iptables = 1
        net.bridge.bridge-nf-call-ip6tables = 1
        net.ipv4.ip_forward = 1

# A node that fails one of these after a change halts its pool's rollout.
rollout:
  checks:
    - name: containerd
      command: systemctl is-active containerd
    - name: kubelet
      command: curl --fail --silent http://127.0.0.1:10248/healthz
      timeout: 1m

pools:
  - name: controllers
    nodeSelector: node-role.kubernetes.io/control-plane
    hiera:
      common::system::files:
        /etc/sysctl.d/91-controller.conf:
          mode: "0644"
          content: |
            net.core.somaxconn = 32768

  - name: workers
    nodeSelector: "!node-role.kubernetes.io/control-plane"
    hiera:
      common::system::files:
        /etc/sysctl.d/91-worker.conf:
          mode: "0644"
          content: |
            fs.inotify.max_user_instances = 8192
            vm.max_map_count = 262144
