# frozen_string_literal: true

# Loaded into `puppet apply`: shows the catalog to the agent before any of it is applied.
module LinuxaidAgents
  UNREVIEWED = 78
  ATTRIBUTES = %i[ensure noop path owner content source target replace user key line match
                  groups membership members gid home shell expiry password purge_ssh_keys].freeze
  CONTAINERS = %i[component stage schedule filebucket whit].freeze
  GIVES_ACCESS = /sudoers|authorized_keys|ssh/

  # JSON takes only valid text.
  def self.plain(value)
    case value
    when Hash then value.to_h { |key, item| [plain(key).to_s, plain(item)] }
    when Array then value.map { plain(_1) }
    when Puppet::Pops::Types::PSensitiveType::Sensitive then plain(value.unwrap)
    else value.to_s.dup.force_encoding('UTF-8').scrub
    end
  end

  def self.describe(resource)
    name = resource.name || resource.title
    attributes = resource.original_parameters.slice(*ATTRIBUTES).compact
    attributes[:content] &&= [] unless name.to_s.b.match?(GIVES_ACCESS)
    { kind: resource.ref[/[^\[]*/], title: resource.title, name: name,
      attributes: attributes.transform_values { |value| [value].flatten.map { plain(_1).to_s } } }
  end

  # Puppet makes resources for the files of a directory that it copies only while it applies the catalog.
  def self.copied_files(resource)
    return [] unless resource.type == :file && resource.recurse? && resource[:source] && resource[:path].b.match?(GIVES_ACCESS)

    inside = resource.recurse_remote_metadata.select { _1.ftype == 'file' && _1.relative_path != '.' }
    paths = inside.map { File.join(resource[:path], _1.relative_path) }.reject { resource.catalog.resource(:file, _1) }
    attributes = describe(resource)[:attributes].slice(:source, :noop, :replace)
    paths.map { { kind: 'File', title: _1, name: _1, attributes: attributes } }
  rescue Puppet::Error, SystemCallError
    [] # The resource fails in the same way when it is applied, and then nothing is taken away.
  end

  # The agent holds the lock until it has answered, or until it is gone.
  def self.review(catalog)
    resources = catalog.resources.reject { CONTAINERS.include?(_1.type) }
    question, answer = %w[catalog.json skip.json].map { File.join(__dir__, _1) }
    described = resources.map { describe(_1) } + resources.flat_map { copied_files(_1) }
    File.write("#{question}.new", JSON.generate(plain(resources: described, values: LOOKED_UP)))
    File.rename("#{question}.new", question)
    File.open(File.join(__dir__, 'review.lock')) { _1.flock(File::LOCK_EX) }
    exit!(UNREVIEWED) unless File.exist?(answer)
    skipped = JSON.parse(File.read(answer, encoding: 'UTF-8'))
    resources.each { _1.virtual = true if skipped.include?(_1.ref) }
  end
end
