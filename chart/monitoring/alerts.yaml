# Prometheus rules for one release. The chart adds its namespace to every selector, and puts it where that word
# stands in capitals.
# Series are grouped without the pod's labels, so an alert outlives the operator's pod.
groups:
  - name: linuxaid-agents
    rules:
      - alert: LinuxAidOperatorDown
        expr: absent(linuxaid_operator_leader{job="linuxaid-agents"} == 1)
        for: 10m
        labels: {severity: critical, namespace: NAMESPACE}
        annotations:
          summary: No linuxaid-agents operator is leading.
          description: No runs start and the other alerts are silent. Check the operator's pod and its log.
      - alert: LinuxAidOperatorFailing
        expr: max by (namespace) (increase(linuxaid_operator_errors_total{job="linuxaid-agents"}[5m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The linuxaid-agents operator keeps getting errors from the Kubernetes API.
          description: Runs and reports may be held up. The operator's log names the error.
      - alert: LinuxAidNodeFailed
        expr: max by (namespace, pool, node) (linuxaid_node_state{job="linuxaid-agents", state="Failed"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Puppet fails on {{ $labels.node }}.
          description: See `kubectl linuxaid -n {{ $labels.namespace }} status {{ $labels.node }}`.
      - alert: LinuxAidNodeStale
        expr: max by (namespace, pool, node) (linuxaid_node_state{job="linuxaid-agents", state="Stale"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} has had no result for two intervals.'
          description: See `kubectl linuxaid -n {{ $labels.namespace }} status {{ $labels.node }}`.
      - alert: LinuxAidNodeNewlySkipped
        expr: >-
          max by (namespace, pool, node, reason)
          (linuxaid_node_state{job="linuxaid-agents", state="Skipped", reason!="UnsupportedOs"})
          unless on (node)
          max_over_time(linuxaid_node_state{job="linuxaid-agents", state="Skipped"}[1h] offset 1d)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} is now left alone ({{ $labels.reason }}).'
          description: It gets no changes. See `kubectl linuxaid -n {{ $labels.namespace }} status {{ $labels.node }}`.
      - alert: LinuxAidNodeDrifting
        # The range bridges a restart of the operator, which would otherwise start the day again.
        expr: >-
          max by (namespace, pool, node)
          (max_over_time(linuxaid_node_state{job="linuxaid-agents", state="Drifted"}[10m]))
        for: 1d
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.node }} has differed from its data for a day.'
          description: See `kubectl linuxaid -n {{ $labels.namespace }} plan`, then enforce or correct the data.
      - alert: LinuxAidRolloutHalted
        expr: max by (namespace, pool) (linuxaid_pool_condition{job="linuxaid-agents", condition="Halted"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The rollout of pool {{ $labels.pool }} has halted.
          description: See `kubectl linuxaid -n {{ $labels.namespace }} status`, then revert the change or resume.
      - alert: LinuxAidSettingsRejected
        expr: min by (namespace) (linuxaid_pool_condition{job="linuxaid-agents", condition="SettingsValid"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The operator rejected the newest Helm values.
          description: The last valid ones stay in force. See `kubectl linuxaid -n {{ $labels.namespace }} status`.
      - alert: LinuxAidRefUnresolved
        expr: min by (namespace, pool) (linuxaid_pool_condition{job="linuxaid-agents", condition="RefResolved"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The control repo's ref for pool {{ $labels.pool }} cannot be checked.
          description: New commits are not rolled out. See `kubectl linuxaid -n {{ $labels.namespace }} status`.
      - alert: LinuxAidCertificateExpiring
        expr: >-
          min by (namespace) (linuxaid_certificate_expiry_timestamp_seconds{job="linuxaid-agents"}) - time()
          < 21 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The nodes' client certificate expires in less than 21 days.
          description: Renew it in the Secret that `obmondoClientCert.secretName` names.
      - alert: LinuxAidRevokedKeyRemains
        expr: max by (namespace, pool, node) (linuxaid_node_revocation{job="linuxaid-agents", status="Remains"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.node }} still accepts a revoked SSH key.'
          description: See `kubectl linuxaid -n {{ $labels.namespace }} access`. Report-only nodes keep revoked keys.
      - alert: LinuxAidRevocationUnconfirmed
        expr: max by (namespace, pool, node) (linuxaid_node_revocation{job="linuxaid-agents", status="Unconfirmed"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} has not confirmed that the revoked SSH keys are gone.'
          description: See `kubectl linuxaid -n {{ $labels.namespace }} status {{ $labels.node }}`.
      - alert: LinuxAidAbandonedAccount
        expr: max by (namespace, pool, node) (linuxaid_node_abandoned_accounts{job="linuxaid-agents"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An account that left the data can still log in to {{ $labels.node }}.
          description: >-
            The next rollout that enforces there locks it.
            `kubectl linuxaid -n {{ $labels.namespace }} status` shows whether the pool only reports or is held.
      - alert: LinuxAidNewAccess
        expr: max by (namespace, pool, node) (linuxaid_node_new_access{job="linuxaid-agents"}) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} has a new key, password or sudo right that the data does not give.'
          description: >-
            See `kubectl linuxaid -n {{ $labels.namespace }} status {{ $labels.node }}`.
            Revoke or remove it, or add it to the data. It stops being new after a week.
