function __taper_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] --complete $words[2..] "$current" 2>/dev/null
end
complete -c taper -f -n 'count (__taper_candidates) >/dev/null' -a '(__taper_candidates)'
