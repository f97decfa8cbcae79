name: Keep the logs
description: Uploads the logs of mtpfarm's steps, and the gate's reports.
inputs:
  name:
    description: Of the artifact.
    required: true
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        cache=$(python -c 'from mtpfarm import locations; print(locations.cache().as_posix())')
        mkdir -p kept-logs
        for file in "$cache"/logs/*.log "$cache"/steps/package-*/*.report.json dist/*.report.json; do
          if [ -f "$file" ]; then cp "$file" kept-logs/; fi
        done
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: logs-${{ inputs.name }}
        path: kept-logs
        if-no-files-found: ignore
        overwrite: true
