name: Set up mtpfarm
description: Installs the locked environment, and puts `invoke` on the PATH.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      with:
        python-version: "3.13"
    - shell: bash
      env:
        BIN: ${{ github.workspace }}/.venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
      run: | # zizmor: ignore[github-env] the path is a constant of ours
        python farm.py --version
        echo "$BIN" >> "$GITHUB_PATH"
