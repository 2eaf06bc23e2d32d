{{- include "linuxaid-agents.check" . -}}
# The operator watches this, so new values need no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "linuxaid-agents.metadata" (list . "settings") | nindent 2 }}
    linuxaid-agents.obmondo.com/component: settings
data:
  settings.json: |-
    {{- include "linuxaid-agents.settings" . | nindent 4 }}
