# The conda package: rattler-build build --recipe packaging/recipe.yaml

package:
  name: xprtrdma
  version: 0.2.0

source:
  path: ..

build:
  number: 0
  skip: not linux
  script:
    - mkdir preprocessor && ln -s "$BUILD_PREFIX/bin/$HOST-cpp" preprocessor/cpp
    - >-
      cmake -B objects -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF
      -DRPCGEN="$PREFIX/$HOST/sysroot/usr/bin/rpcgen;-Y;$PWD/preprocessor"
    - cmake --build objects --parallel "$CPU_COUNT" --target rpcbench xprtrdma-run xprtrdma-stat
    - cmake --install objects

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - sysroot_${{ target_platform }} 2.28.*
    - cmake
    - go-md2man
    - ninja
    - pkg-config
  host:
    - cli11
    - fmt
    - isa-l
    - libboost-headers
    - libtirpc
    - nlohmann_json
    - rdma-core
    # Only for its rpcgen, which conda-forge has in no other package.
    - sysroot_${{ target_platform }} 2.17.*
  run:
    - libtirpc
  run_exports:
    - ${{ pin_subpackage('xprtrdma', upper_bound='x') }}

tests:
  - script:
      - rpcbench --provider iwarp --op read,write --size 70001 --count 20 --verify
      - xprtrdma-stat --version
      - xprtrdma-run --version

about:
  summary: NFS and ONC RPC over RDMA for user space
  license: BSD-3-Clause
  license_file: LICENSE
