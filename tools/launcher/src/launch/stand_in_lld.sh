#!/bin/sh
# Stands in for lld while a driver runs a link with relocatable device code. See device_link.rs.
here=${0%/*} name=${0##*/}
case " $* " in
*" -plugin-opt=mcpu=gfx"*) ;;
*) exec "$here/real/$name" "$@" ;;
esac

# Describes this link in a folder: its arguments, and the driver's temporary files by number.
link=$here/$HIPKILN_LINKS/$$ number=0 previous=
mkdir -p "$link" || exit
{
    printf '%s\0' "$name"
    for word; do
        if [ "$previous" = -o ]; then
            output=$word word=hipkiln-output
        elif [ "${word#"$TMPDIR"/}" != "$word" ] && [ -f "$word" ]; then
            ln "$word" "$link/$number" 2>/dev/null || cp "$word" "$link/$number" || exit
            word=hipkiln-input number=$((number + 1))
        fi
        printf '%s\0' "$word"
        previous=$word
    done
} >"$link/arguments"

# Without this file the driver goes on to the other targets, and then stops before the host's link.
[ "$HIPKILN_LINKS" = recorded ] && exec rm -f "$output"

for result in "$here"/results/*; do
    diff -qr "$link" "$here/recorded/${result##*/}" >/dev/null 2>&1 && exec cp "$result" "$output"
done
exec "$here/real/$name" "$@"
