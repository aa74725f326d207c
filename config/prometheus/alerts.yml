# Each alert has an entry in docs/runbook.md and a case in alerts.test.yml.
groups:
  - name: prompt-gateway
    rules:
      - alert: GatewayDown
        expr: up{job="prompt-gateway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#gatewaydown

      - alert: GatewayUpstreamDown
        expr: min by (job, upstream) (mcp_gateway_upstream_up) == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Upstream {{ $labels.upstream }} is down."
          runbook: docs/runbook.md#gatewayupstreamdown

      # One burst of failures counts for five minutes, so this waits longer.
      - alert: GatewayUpstreamFailing
        expr: max by (job, upstream) (mcp_gateway_upstream_failing) == 1
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "Upstream {{ $labels.upstream }} fails its lists or most of its calls."
          runbook: docs/runbook.md#gatewayupstreamfailing

      # Wrong names and arguments and failed tools are normal traffic, whoever reports them.
      # The second condition keeps one error on a quiet gateway from paging.
      - alert: GatewayErrorRatioHigh
        expr: |
          sum by (job) (rate(mcp_gateway_errors_total{source!="client", code!~"tool_error|-32602|-32002"}[5m]))
            / sum by (job) (rate(mcp_gateway_requests_total[5m])) > 0.05
          and sum by (job) (increase(mcp_gateway_requests_total[5m])) >= 20
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail."
          runbook: docs/runbook.md#gatewayerrorratiohigh

      # A tool may rightly run for minutes, so its calls are left out.
      - alert: GatewayUpstreamSlow
        expr: |
          histogram_quantile(0.95, sum by (job, upstream, le) (rate(
            mcp_client_operation_duration_seconds_bucket{mcp_method_name!="tools/call"}[5m]
          ))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Upstream {{ $labels.upstream }} takes {{ $value | humanizeDuration }} at p95."
          runbook: docs/runbook.md#gatewayupstreamslow

      - alert: GatewayOverheadHigh
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(
            mcp_gateway_overhead_seconds_bucket[5m]
          ))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} adds {{ $value | humanizeDuration }} at p99."
          runbook: docs/runbook.md#gatewayoverheadhigh

      - alert: GatewayListsDegraded
        expr: sum by (job, upstream) (rate(mcp_gateway_degraded_lists_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Lists have stale entries of {{ $labels.upstream }}, or none."
          runbook: docs/runbook.md#gatewaylistsdegraded

      - alert: GatewayReloadFailed
        expr: mcp_gateway_config_reload_ok == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected its changed config and runs on the old one."
          runbook: docs/runbook.md#gatewayreloadfailed

      - alert: GatewayServersMissing
        expr: mcp_gateway_config_missing_servers > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has left out {{ $value }} of its servers."
          runbook: docs/runbook.md#gatewayserversmissing

      - alert: GatewayDefinitionsWithheld
        expr: max by (job, upstream) (mcp_gateway_withheld_definitions) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The lock file withholds {{ $value }} of the definitions of {{ $labels.upstream }}."
          runbook: docs/runbook.md#gatewaydefinitionswithheld

      - alert: GatewayRedisDown
        expr: mcp_gateway_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis."
          runbook: docs/runbook.md#gatewayredisdown

      - alert: GatewayLogLinesDropped
        expr: increase(mcp_gateway_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is losing log or audit lines."
          runbook: docs/runbook.md#gatewayloglinesdropped
