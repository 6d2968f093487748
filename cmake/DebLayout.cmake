# CPack runs this on the staged files, to put them where Debian looks.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(RENAME ${share}/doc/nanochat/LICENSE ${share}/doc/nanochat/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/nanochat.1 COMMAND_ERROR_IS_FATAL ANY)
