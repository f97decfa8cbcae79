rules:
  unpinned-uses:
    config:
      # These are pinned by tag, because their hashes could not be looked up on GitHub.
      # Any other action must be pinned by hash.
      policies:
        actions/attest: ref-pin
        actions/cache: ref-pin
        actions/checkout: ref-pin
        actions/download-artifact: ref-pin
        actions/setup-node: ref-pin
        actions/setup-python: ref-pin
        actions/upload-artifact: ref-pin
        aws-actions/configure-aws-credentials: ref-pin
        "*": hash-pin
  self-repository:
    disable: true # actionlint refuses the syntax that this asks for
