# The settings of `make deb`.
set(CPACK_PACKAGE_CONTACT "The nanochat.c authors" CACHE STRING "The .deb's maintainer, as Name <address>")
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebLayout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Learns a tokenizer, pretrains, fine-tunes, evaluates and serves a chat model,
on the CPU or through XLA. This package holds the program, and the C library
with its header.")

# dpkg-shlibdeps names the libraries. pip fetches plugins, and bubblewrap confines HumanEval's programs.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-pip, bubblewrap")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
