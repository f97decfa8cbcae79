name: Set up MSVC and CUDA
description: Gives a hosted Windows runner what the toolchains msvc and msvc-cuda-12.4 need.
runs:
  using: composite
  steps:
    - uses: actions/setup-node@249970729cb0ef3589644e2896645e5dc5ba9c38 # v6.5.0
      with:
        node-version: "24"
        package-manager-cache: false
    - shell: pwsh
      run: | # zizmor: ignore[github-env] every value comes from the runner's own Visual Studio
        $PSNativeCommandUseErrorActionPreference = $true
        $cuda = New-Item -ItemType Directory "$env:RUNNER_TEMP/cuda"
        $parts = 'cuda_cccl 12.4.127', 'cuda_cudart 12.4.127', 'cuda_nvcc 12.4.131',
          'cuda_nvml_dev 12.4.127', 'libcublas 12.4.5.8'
        foreach ($part in $parts) {
          $name, $version = -split $part
          $url = "https://developer.download.nvidia.com/compute/cuda/redist/$name/windows-x86_64"
          curl.exe --fail --location --retry 3 --output "$cuda.zip" "$url/$name-windows-x86_64-$version-archive.zip"
          & "$env:SystemRoot/System32/tar.exe" -xf "$cuda.zip" -C $cuda --strip-components 1
        }
        vcpkg install openssl:x64-windows-static-md

        $studio = vswhere -latest -property installationPath
        & "$studio/Common7/Tools/Launch-VsDevShell.ps1" -Arch amd64 -HostArch amd64 -SkipAutomaticLocation
        $env:CUDA_PATH = $cuda
        $env:OPENSSL_ROOT_DIR = "$env:VCPKG_INSTALLATION_ROOT/installed/x64-windows-static-md"
        $env:PATH = "$cuda\bin;$env:PATH"
        $env:MTPFARM_CACHE = "$env:RUNNER_TEMP/c" # short, as cl refuses a path of 260 characters
        'PATH', 'INCLUDE', 'LIB', 'LIBPATH', 'VSINSTALLDIR', 'VCINSTALLDIR', 'VSCMD_VER',
          'VCToolsRedistDir', 'CUDA_PATH', 'OPENSSL_ROOT_DIR', 'MTPFARM_CACHE' |
          ForEach-Object { "$_=$([Environment]::GetEnvironmentVariable($_))" } >> $env:GITHUB_ENV
