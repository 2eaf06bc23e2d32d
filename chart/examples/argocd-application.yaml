# An Argo CD Application for the chart. This is a manifest for kubectl, and not a values file.
# Needs: LinuxAid v1.8.5 or later, and this repository on a git server that Argo CD can read.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: linuxaid-agents
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: linuxaid
  source:
    repoURL: https://git.example.com/ops/linuxaid-agents.git
    targetRevision: main
    path: chart
    helm:
      valuesObject:
        certname: prod.example
        operator:
          image:
            repository: registry.example.com/linuxaid-agents/operator
        agentImage:
          repository: registry.example.com/linuxaid-agents/agent
  syncPolicy:
    automated:
      prune: true
    syncOptions:
      - CreateNamespace=true
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: privileged
