cmake_minimum_required(VERSION 3.18)
project(nanochat VERSION 0.1.0 DESCRIPTION "Train a small language model and talk to it" LANGUAGES C)

option(NANOCHAT_XLA "Build the XLA back end" ON)
option(NANOCHAT_TESTS "Build the unit tests, which need cmocka" OFF)
option(NANOCHAT_WERROR "Treat warnings as errors, as CI does" OFF)
set(NANOCHAT_PJRT_INCLUDE_DIR "" CACHE PATH "A folder with pjrt_c_api.h; by default it comes from the pinned wheel")
set(NANOCHAT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE NANOCHAT_VERSION="${PROJECT_VERSION}")
# Assertions stay on. Token ids and floats share the cpu back end's memory, hence no strict aliasing.
add_compile_options(-O2 -g -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    $<$<BOOL:${NANOCHAT_WERROR}>:-Werror> -fno-strict-aliasing -fno-math-errno -ffp-contract=off)
if(NANOCHAT_SANITIZE)
  # Reports need only line tables, and tracking variables doubles the time that the instrumented kernels take to compile.
  add_compile_options(-g1 -fsanitize=${NANOCHAT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${NANOCHAT_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET jansson libpcre2-8 libzip libzstd zlib libxxhash gmp libcurl libmd
                  yaml-0.1 libmicrohttpd libutf8proc libarchive liblz4 libbrotlidec libseccomp md4c)
# The makers of these two ship no pkg-config file.
find_library(CSV_LIBRARY csv REQUIRED)
find_library(SNAPPY_LIBRARY snappy REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
list(REMOVE_ITEM library_sources ${cli_sources})

# Instrumented code is slow to optimize, and only the kernels run for long enough to repay it.
if(NANOCHAT_SANITIZE)
  set(cold_sources ${library_sources} ${cli_sources})
  list(FILTER cold_sources EXCLUDE REGEX "/src/cpu/")
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Og)
endif()

# Each instruction set has its own file and flags, and is chosen at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(src/cpu/kernels/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(src/cpu/kernels/avx2_vnni.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mavxvnni")
  set_source_files_properties(src/cpu/kernels/avx512.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512dq;-mavx512bw;-mavx512vnni;-mavx512bf16;-mfma")
else()
  list(FILTER library_sources EXCLUDE REGEX "/src/cpu/kernels/avx[^/]*$")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_source_files_properties(src/cpu/kernels/neon_dot.c PROPERTIES COMPILE_OPTIONS "-march=armv8.2-a+dotprod")
else()
  list(FILTER library_sources EXCLUDE REGEX "/src/cpu/kernels/neon[^/]*$")
endif()

# The program carries the chat page, and for `devices --check` the tests' golden model.
file(GLOB page_files CONFIGURE_DEPENDS src/server/page/*)
set_source_files_properties(src/server/page.c src/measure/golden.c PROPERTIES COMPILE_DEFINITIONS SOURCE_FOLDER="${PROJECT_SOURCE_DIR}/")
set_source_files_properties(src/server/page.c PROPERTIES OBJECT_DEPENDS "${page_files}")

# It also carries the pinned requirements that `install` gives to pip.
file(GLOB requirement_files CONFIGURE_DEPENDS src/device/requirements/*.txt)
set_source_files_properties(src/device/wheels.c PROPERTIES COMPILE_DEFINITIONS SOURCE_FOLDER="${PROJECT_SOURCE_DIR}/"
                                                           OBJECT_DEPENDS "${requirement_files}")

list(FILTER library_sources EXCLUDE REGEX "/src/xla/absent.c$")
if(NANOCHAT_XLA)
  include(cmake/PjrtHeader.cmake)
else()
  list(FILTER library_sources EXCLUDE REGEX "/src/xla/")
  list(APPEND library_sources src/xla/absent.c)
  # These need no plugin.
  list(APPEND library_sources src/xla/libtpu.c)
  foreach(name chips cost_model gpus gpu_cost hlo_query hlo_text)
    list(APPEND library_sources src/xla/estimate/${name}.c)
  endforeach()
endif()

add_library(nanochat_library STATIC ${library_sources})
# Its objects also make the shared library. With their symbols hidden, they compile as they would for the program alone.
set_target_properties(nanochat_library PROPERTIES OUTPUT_NAME nanochat POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(nanochat_library PUBLIC src include)
target_include_directories(nanochat_library SYSTEM PUBLIC ${pjrt_include_dir})
target_link_libraries(nanochat_library PUBLIC PkgConfig::LIBRARIES ${CSV_LIBRARY} ${SNAPPY_LIBRARY} Threads::Threads
                                              ${CMAKE_DL_LIBS} m)

add_executable(nanochat ${cli_sources})
target_link_libraries(nanochat PRIVATE nanochat_library PkgConfig::EDIT)

add_executable(ask examples/ask.c)
target_link_libraries(ask PRIVATE nanochat_library)

# A project that embeds this one installs and packages only what it chooses to.
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  include(cmake/Install.cmake)
  include(cmake/Deb.cmake)
endif()

if(NANOCHAT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
