{{- $fullname := include "linuxaid-agents.fullname" . }}
{{- $account := printf "%s-operator" $fullname }}
{{- /* A further release may have the same name as the first, and must not take over its ClusterRole. */}}
{{- $nodes := printf "%s-nodes" $account }}
{{- if not (include "linuxaid-agents.ownsCrds" .) }}
  {{- $nodes = printf "%s:%s" $nodes .Release.Namespace }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "linuxaid-agents.metadata" (list . "operator") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $nodes }}
  labels:
    {{- include "linuxaid-agents.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $nodes }}
  labels:
    {{- include "linuxaid-agents.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $nodes }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "linuxaid-agents.metadata" (list . "operator-jobs") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ printf "%s-settings" $fullname | quote }}]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [nodereports]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [poolrollouts]
    verbs: [list, watch, create, delete]
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [poolrollouts/status]
    verbs: [patch]
  - apiGroups: [linuxaid-agents.obmondo.com]
    resources: [revokedkeys]
    verbs: [get, list, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $account }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "linuxaid-agents.metadata" (list . "operator-jobs") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ printf "%s-jobs" $account | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ quote .Release.Namespace }}
