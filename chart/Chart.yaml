apiVersion: v2
name: linuxaid-agents
description: Keeps the operating system of every node as its Hiera data describes it, with masterless Puppet
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
keywords: [puppet, openvox, linuxaid, nodes]
annotations:
  licenses: Apache-2.0
