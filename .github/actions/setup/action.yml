name: Set up mtpfarm
description: Installs the locked environment, and puts `invoke` on the PATH.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.13"
    - shell: bash
      env:
        BIN: ${{ github.workspace }}/.venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
      run: | # zizmor: ignore[github-env] the path is a constant of ours
        python farm.py --version
        echo "$BIN" >> "$GITHUB_PATH"
