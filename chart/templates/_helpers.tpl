{{/* Helm drops the defaults below a key that is left empty, so every template reads its values with that in mind. */}}

{{- define "linuxaid-agents.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "linuxaid-agents.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $usual := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $usual | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* A Deployment's selector cannot change, and this is also that of KubeAid's chart. */}}
{{- define "linuxaid-agents.selectorLabels" -}}
app.kubernetes.io/name: {{ include "linuxaid-agents.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
linuxaid-agents.obmondo.com/component: operator
{{- end }}

{{- define "linuxaid-agents.labels" -}}
{{- $ours := dict
  "app.kubernetes.io/name" (include "linuxaid-agents.name" .)
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-") }}
{{- merge $ours (omit (.Values.commonLabels | default dict) "linuxaid-agents.obmondo.com/component") | toYaml }}
{{- end }}

{{/* The metadata of a namespaced object. Takes a list of the root context and the end of the object's name. */}}
{{- define "linuxaid-agents.metadata" -}}
{{- $root := first . -}}
name: {{ printf "%s-%s" (include "linuxaid-agents.fullname" $root) (last .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "linuxaid-agents.labels" $root | nindent 2 }}
{{- end }}

{{/* Not empty for the release that installs the CRDs. */}}
{{- define "linuxaid-agents.ownsCrds" -}}
{{ if ne (toString (.Values.crds).install) "false" }}true{{ end }}
{{- end }}

{{/* The text of settings.json. The characters that a YAML block cannot hold are escaped. */}}
{{- define "linuxaid-agents.settings" -}}
{{- $settings := dict }}
{{- range $key, $value := .Values }}
  {{- if not (regexMatch "^(global$|x-)" $key) }}
    {{- $_ := set $settings $key $value }}
  {{- end }}
{{- end }}
{{- $json := mustToPrettyJson $settings }}
{{- range concat (untilStep 0x7f 0xa0 1) (list 0xfeff 0xfffe 0xffff) }}
  {{- $json = replace (printf "%c" .) (printf "\\u%04x" .) $json }}
{{- end }}
{{- $json }}
{{- end }}
