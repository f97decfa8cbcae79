rules:
  unpinned-uses:
    config:
      policies:
        "*": hash-pin
  self-repository:
    disable: true # actionlint refuses the syntax that this asks for
