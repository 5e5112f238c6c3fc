# Usage: generate.sh TARGET PROCESSOR FOLDER
case $MAKEFLAGS in *fifo:*) ;; *) echo "no named pipe is offered" >&2; exit 1 ;; esac
name=${GENERATED_PREFIX}_$1_$2_$(cat steps/one.txt)
echo "extern \"C\" __attribute__((global)) void $name() {}" >"$3/kernel.hip"
