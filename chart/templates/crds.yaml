{{- /* Templates, unlike the files of crds/, reach the cluster on an upgrade too. */}}
{{- if include "linuxaid-agents.ownsCrds" . }}
{{- range $path, $spec := .Files.Glob "definitions/*.yaml" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ base $path | trimSuffix ".yaml" }}.linuxaid-agents.obmondo.com
  labels:
    {{- include "linuxaid-agents.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  {{- toString $spec | trim | nindent 2 }}
{{- end }}
{{- end }}
