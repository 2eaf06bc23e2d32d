{{- $fullname := include "linuxaid-agents.fullname" . }}
{{- $defaults := include "linuxaid-agents.operatorDefaults" . | fromJson }}
{{- $operator := .Values.operator | default $defaults }}
{{- $image := $operator.image | default dict }}
{{- $selector := include "linuxaid-agents.selectorLabels" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "linuxaid-agents.metadata" (list . "operator") | nindent 2 }}
    linuxaid-agents.obmondo.com/component: operator
spec:
  replicas: {{ ternary $defaults.replicas $operator.replicas (kindIs "invalid" $operator.replicas) | int }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $selector (include "linuxaid-agents.labels" . | fromYaml) ($operator.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ printf "%s-operator" $fullname | quote }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        {{- merge dict ($operator.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- range $field, $value := dict "imagePullSecrets" .Values.imagePullSecrets "priorityClassName" $operator.priorityClassName "tolerations" $operator.tolerations "affinity" $operator.affinity }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ printf "%s:%s" ($image.repository | default $defaults.image.repository) ($image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $image.pullPolicy | default $defaults.image.pullPolicy }}
          env:
            - name: LINUXAID_FULLNAME
              value: {{ quote $fullname }}
            - name: LINUXAID_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: LINUXAID_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: LINUXAID_RESTARTED_AT
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['kubectl.kubernetes.io/restartedAt']
            - name: LINUXAID_LOG_FORMAT
              value: {{ $operator.logFormat | default $defaults.logFormat }}
            - name: RUST_LOG
              value: {{ $operator.logLevel | default $defaults.logLevel | quote }}
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 10
          {{- with $operator.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
