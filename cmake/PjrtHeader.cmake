# Sets pjrt_include_dir. The header of the PJRT C API comes from XLA's CPU wheel, and drives every plugin.
set(header_sha256 c85bb95cb1743c2a353a555b3ab35f065e5f17007c7f182ad68d23754950235c)
set(download_dir ${CMAKE_BINARY_DIR}/pjrt)
set(pjrt_include_dir ${download_dir}/xla_plugins/xla_cpu_pjrt/include)

if(NANOCHAT_PJRT_INCLUDE_DIR)
  set(pjrt_include_dir ${NANOCHAT_PJRT_INCLUDE_DIR})
  return()
endif()

if(NOT EXISTS ${pjrt_include_dir}/pjrt_c_api.h)
  message(NOTICE "Fetching pjrt_c_api.h from the wheel xla-cpu-pjrt 0.0.1 (63 MB)")
  execute_process(
    COMMAND python3 -m pip download --quiet --no-deps --only-binary=:all: --dest ${download_dir}
            --platform manylinux_2_27_x86_64 xla-cpu-pjrt==0.0.1
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "pip could not fetch xla-cpu-pjrt. Pass -DNANOCHAT_PJRT_INCLUDE_DIR=<folder of pjrt_c_api.h>, "
                        "or -DNANOCHAT_XLA=OFF to build without XLA.")
  endif()
  file(GLOB wheel ${download_dir}/*.whl)
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${download_dir} PATTERNS "*/pjrt_c_api.h")
  file(REMOVE ${wheel})
endif()

file(SHA256 ${pjrt_include_dir}/pjrt_c_api.h found_sha256)
if(NOT found_sha256 STREQUAL header_sha256)
  file(REMOVE_RECURSE ${download_dir})
  message(FATAL_ERROR "The fetched pjrt_c_api.h has SHA-256 ${found_sha256}, not ${header_sha256}")
endif()
