{{- /* For people who use kubectl linuxaid. Nobody is bound to them, and none reads Secrets or makes pods. */}}
{{- range $role := list "viewer" "approver" "revoker" "unrevoker" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "linuxaid-agents.metadata" (list $ $role) | nindent 2 }}
rules:
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [nodereports, poolrollouts, revokedkeys]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ printf "%s-operator" (include "linuxaid-agents.fullname" $) | quote }}]
    verbs: [get]
  {{- if eq $role "approver" }}
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [poolrollouts]
    verbs: [patch]
  {{- else if eq $role "revoker" }}
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [revokedkeys]
    verbs: [create]
  {{- else if eq $role "unrevoker" }}
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [revokedkeys]
    verbs: [delete]
  {{- end }}
{{- end }}
