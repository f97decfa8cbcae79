name: Pull images
description: Pulls each image, with up to five tries.
inputs:
  images:
    description: With spaces between them.
    required: true
runs:
  using: composite
  steps:
    - shell: bash
      env:
        IMAGES: ${{ inputs.images }}
      run: |
        for image in $IMAGES; do
          for pause in 10 30 60 120 none; do
            if timeout 20m docker pull --quiet "$image"; then break; fi
            if [ "$pause" = none ]; then exit 1; fi
            sleep "$pause"
          done
        done
