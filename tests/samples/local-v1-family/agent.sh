#!/bin/sh
set -eu
case $(agentrun input) in
'"large"') { printf '"' && head -c 70000 /dev/zero | tr '\0' x && printf '"'; } | agentrun complete - ;;
'"slow"') agentrun approval go >/dev/null && agentrun complete '"slow"' ;;
*)
  agentrun spawn large --input '"large"' >/dev/null
  large=$(agentrun join large)
  first=$(agentrun receive chat 1 --reply hello)
  [ -n "$(agentrun state)" ] || echo 1 | agentrun checkpoint greeted
  paid=$(agentrun step pay --effect once -- sh -c 'echo paid >>ledger && echo 7')
  agentrun spawn slow --input '"slow"' --limit 1 >/dev/null
  slow=$(agentrun join slow)
  second=$(agentrun receive chat 2 --reply thanks)
  agentrun complete "[${#large}, $first, $paid, $slow, $second]"
  ;;
esac
