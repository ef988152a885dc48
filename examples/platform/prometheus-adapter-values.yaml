# Values for the prometheus-adapter chart, which give hpa.yaml its two metrics from either engine.
rules:
  custom:
    - seriesQuery: '{__name__=~"vllm:num_requests_waiting|sglang:num_queue_reqs", namespace!="", pod!=""}'
      resources: &per-pod
        overrides: {namespace: {resource: namespace}, pod: {resource: pod}}
      name: {matches: ^.*$, as: engine_requests_waiting}
      # Under priority scheduling, SGLang shows the total beside its parts.
      metricsQuery: >-
        sum by (<<.GroupBy>>)
        ({__name__=~"vllm:num_requests_waiting|sglang:num_queue_reqs", priority="", <<.LabelMatchers>>})
    - seriesQuery: '{__name__=~"vllm:num_requests_running|sglang:num_running_reqs", namespace!="", pod!=""}'
      resources: *per-pod
      name: {matches: ^.*$, as: engine_requests_running}
      metricsQuery: >-
        sum by (<<.GroupBy>>)
        ({__name__=~"vllm:num_requests_running|sglang:num_running_reqs", priority="", <<.LabelMatchers>>})
