{{- $name := printf "%s-operator" (include "linuxaid-agents.fullname" .) }}
{{- $placeholder := `job="linuxaid-agents"` }}
{{- $target := printf "%s, namespace=%q" $placeholder .Release.Namespace }}
{{- $labels := include "linuxaid-agents.labels" . | fromYaml }}
{{- $selector := include "linuxaid-agents.selectorLabels" . | fromYaml }}
{{- with (.Values.monitoring).serviceMonitor }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- /* This is the job of the series. A namespace holds one release, and not every full name suits a Service. */}}
  name: linuxaid-agents
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict $selector $labels | toYaml | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      {{- with .interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- with (.Values.monitoring).prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  {{- $rules := $.Files.Get "monitoring/alerts.yaml" | replace $placeholder $target }}
  {{- $rules | replace "NAMESPACE" (quote $.Release.Namespace) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with (.Values.monitoring).grafanaDashboard }}
{{- if .enabled }}
{{- $inJson := dict "from" (quote $placeholder | trimPrefix `"` | trimSuffix `"`) "to" (quote $target | trimPrefix `"` | trimSuffix `"`) }}
{{- $dashboard := $.Files.Get "monitoring/dashboard.json" | replace $inJson.from $inJson.to | mustFromJson }}
{{- /* Grafana keeps one dashboard for each title and uid, so each release has its own. */}}
{{- $_ := set $dashboard "title" (printf "%s (%s)" $dashboard.title $.Release.Namespace) }}
{{- $_ = set $dashboard "uid" (printf "linuxaid-%s" (sha256sum $target | trunc 12)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "linuxaid-agents.fullname" $) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict (.labels | default dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  {{ $dashboard.uid }}.json: {{ toJson $dashboard | quote }}
{{- end }}
{{- end }}
