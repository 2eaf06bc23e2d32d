# frozen_string_literal: true

# Loaded first into a confirming run: keeps the compiled form of Ruby's and Puppet's own files between runs.
directory, code = ENV.delete('LINUXAID_BYTECODE'), ENV.delete('LINUXAID_CODE')
# A crash can lose a file's content and keep its name, so nothing from an earlier boot counts.
epoch = [RUBY_DESCRIPTION, File.read('/proc/sys/kernel/random/boot_id')]

RubyVM::InstructionSequence.define_singleton_method(:load_iseq) do |path|
  next if path.start_with?(code, __dir__)

  source = File.stat(path)
  stamp = [*epoch, path, source.ino, source.size, source.ctime.to_r].inspect.b
  entry = File.join(directory, path.tr('/', '%'))
  stored = File.binread(entry) if File.exist?(entry)
  next load_from_binary(stored.delete_prefix(stamp)) if stored&.start_with?(stamp)

  compile_file(path).tap do |compiled|
    File.binwrite("#{directory}/new", stamp + compiled.to_binary)
    File.rename("#{directory}/new", entry)
  end
rescue StandardError, SyntaxError
  # Ruby then loads the file in its usual way.
  nil
end
