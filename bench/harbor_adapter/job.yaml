# The tasks, repeats, model and effort of the TypeScript Skein's published campaign.
n_attempts: 5
agents:
  - import_path: bench.harbor_adapter.agent:Skein
    model_name: deepseek/deepseek-v4-flash
    kwargs:
      source: dist/skein-0.3.0-py3-none-any.whl
    env:
      DEEPSEEK_API_KEY: ${DEEPSEEK_API_KEY}
      SKEIN_REASONING_EFFORT: low
datasets:
  - name: terminal-bench
    version: "2.0"
    task_names:
      - cobol-modernization
      - crack-7z-hash  # needs the network
      - custom-memory-heap-crash
      - db-wal-recovery
      - fix-code-vulnerability
      - fix-git
      - fix-ocaml-gc
      - git-leak-recovery
      - log-summary-date-ranges
      - modernize-scientific-stack
      - openssl-selfsigned-cert
      - password-recovery
      - regex-log
