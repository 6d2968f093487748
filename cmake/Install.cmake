# What `make install` and the .deb hold. The tarball takes the component `program`.
include(GNUInstallDirs)

# The API's object, and from the static library only what that needs. The soname changes when nanochat.h breaks a caller.
add_library(nanochat_shared SHARED "$<FILTER:$<TARGET_OBJECTS:nanochat_library>,INCLUDE,/src/api/>")
set_target_properties(nanochat_shared PROPERTIES OUTPUT_NAME nanochat VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE C)
target_link_libraries(nanochat_shared PRIVATE nanochat_library)
target_link_options(nanochat_shared PRIVATE LINKER:--as-needed)

# The pkg-config file finds the prefix from its own place, so the prefix can be chosen when installing.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/nanochat.pc.in nanochat.pc @ONLY)

install(TARGETS nanochat_shared COMPONENT library)
install(FILES include/nanochat.h TYPE INCLUDE COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/nanochat.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
install(FILES examples/ask.c DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT library)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS nanochat)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME nanochat)
install(FILES packaging/completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _nanochat)
install(FILES packaging/completion.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d RENAME nanochat.fish)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# The script that checks a chip, and what it and the notebook read. They find each other as they do in a checkout.
set(own_data ${CMAKE_INSTALL_DATADIR}/nanochat)
install(PROGRAMS runs/first_chip.sh DESTINATION ${own_data}/runs)
install(DIRECTORY runs/first_chip DESTINATION ${own_data}/runs)
install(FILES runs/demo-conversations.awk runs/free_tpu.ipynb DESTINATION ${own_data}/runs)
install(FILES bench/upstream.py DESTINATION ${own_data}/bench)

add_custom_target(installables)
add_dependencies(installables nanochat nanochat_shared)

# The program writes its own man page, so a build for another processor has none.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT nanochat.1 COMMAND nanochat --man > nanochat.1 DEPENDS nanochat)
  add_custom_target(man_page ALL DEPENDS nanochat.1)
  add_dependencies(installables man_page)
  install(FILES ${PROJECT_BINARY_DIR}/nanochat.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
