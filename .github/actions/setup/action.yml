name: setup
description: Python, tox, the compilers, qemu-user, Wine, SPIN, SIMDe and the peers of the TFLite importer
inputs:
  python:
    description: The version of Python
    default: "3.12"
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        # The last is the default. LiteRT 1.2.0 has no wheel for a Python after 3.12.
        python-version: |
          3.12
          ${{ inputs.python }}
    - shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install -y --no-install-recommends qemu-user clang libclang-rt-dev spin \
          libsimde-dev \
          gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-s390x-linux-gnu libc6-dev-s390x-cross \
          gcc-riscv64-linux-gnu libc6-dev-riscv64-cross gcc-i686-linux-gnu libc6-dev-i386-cross \
          gcc-arm-linux-gnueabihf libc6-dev-armhf-cross gcc-mingw-w64-x86-64-win32 wine wine64
        # ThreadSanitizer cannot map its shadow memory under the runner's wider randomisation.
        sudo sysctl vm.mmap_rnd_bits=28
        python -m pip install tox
        litert=$(.ci/litert python3.12 "$RUNNER_TEMP/litert12")
        echo "TESSERA_LITERT_PYTHON=$litert" >> "$GITHUB_ENV"
        quantizer=$(.ci/quantizer python3.12 "$RUNNER_TEMP/quantizer")
        echo "TESSERA_QUANTIZER_PYTHON=$quantizer" >> "$GITHUB_ENV"
        # PyPI's torch brings gigabytes of CUDA.
        echo "PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu" >> "$GITHUB_ENV"
