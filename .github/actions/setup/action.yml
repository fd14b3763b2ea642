name: setup
description: Python, tox, the cross compilers, qemu-user and clang
inputs:
  python:
    description: The version of Python
    default: "3.12"
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python }}
    - shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install -y --no-install-recommends qemu-user clang libclang-rt-dev spin \
          gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-s390x-linux-gnu libc6-dev-s390x-cross
        # ThreadSanitizer cannot map its shadow memory under the runner's wider randomisation.
        sudo sysctl vm.mmap_rnd_bits=28
        python -m pip install tox
